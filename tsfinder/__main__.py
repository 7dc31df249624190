from tsfinder.cli import main

main()

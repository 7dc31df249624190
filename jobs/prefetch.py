"""spark-submit jobs/prefetch.py train or evaluate, with the options of `tsfinder prefetch`."""

from tsfinder.cli import job

if __name__ == "__main__":
    job("prefetch")

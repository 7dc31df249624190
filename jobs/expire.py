"""spark-submit jobs/expire.py, with the options of `tsfinder expire`."""

from tsfinder.cli import job

if __name__ == "__main__":
    job("expire")

"""spark-submit jobs/train.py, with the options of `tsfinder train`."""

from tsfinder.cli import job

if __name__ == "__main__":
    job("train")

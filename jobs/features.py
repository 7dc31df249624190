"""spark-submit jobs/features.py, with the options of `tsfinder features`."""

from tsfinder.cli import job

if __name__ == "__main__":
    job("features")

"""spark-submit jobs/report.py, with the options of `tsfinder report`."""

from tsfinder.cli import job

if __name__ == "__main__":
    job("report")

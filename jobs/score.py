"""spark-submit jobs/score.py, with the options of `tsfinder score`."""

from tsfinder.cli import job

if __name__ == "__main__":
    job("score")

"""spark-submit jobs/ingest.py, with the options of `tsfinder ingest`."""

from tsfinder.cli import job

if __name__ == "__main__":
    job("ingest")

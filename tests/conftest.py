import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# No test may reach a real store or tracker, or ask a cloud's metadata address who it is.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_REGION": "us-east-1",
    "AWS_ACCESS_KEY_ID": "made-up-key",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_ENDPOINT_URL_S3": "",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}
os.environ.pop("AWS_PROFILE", None)

gc.set_threshold(100_000)  # As the commands do. With torch and Ray imported, each full collection is slow.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def official_data():
    """A folder that holds `comve/` and `counterfactual/`, as their publishers lay them out."""
    folder = os.environ.get("TUNE_ALMEN_OFFICIAL_DATA")
    if not folder:
        pytest.skip("TUNE_ALMEN_OFFICIAL_DATA does not name a folder with the official files")
    return Path(folder)

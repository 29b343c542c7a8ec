import os
import shutil

import pytest
from selenium import webdriver

from tests.verify.conftest import project, warm, zygote  # noqa: F401

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        give_up = pytest.fail if os.environ.get("TORCH_MIGRATE_NEEDS_BROWSER") else pytest.skip
        give_up("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    profile = tmp_path_factory.mktemp("profile")
    arguments = ["--headless", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1300,900", *QUIET.split()]
    for argument in [*arguments, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session

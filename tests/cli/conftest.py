import pytest

from torch_migrate.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capfdbinary):
    """Run the command in an empty folder; give its exit code, stdout as bytes, and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        captured = capfdbinary.readouterr()
        return status, captured.out, captured.err.decode()

    return run

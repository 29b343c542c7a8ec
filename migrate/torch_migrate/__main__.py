"""`python -m torch_migrate`."""

from torch_migrate.cli import main

raise SystemExit(main())

- id: torch-migrate
  name: torch-migrate
  description: Report PyTorch code that breaks, or computes something else, on today's torch.
  entry: torch-migrate --check --force-exclude --no-verify
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

- id: torch-migrate-apply
  name: torch-migrate (apply)
  description: Migrate PyTorch code to today's torch, and report what is left.
  entry: torch-migrate --apply --force-exclude --no-verify
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

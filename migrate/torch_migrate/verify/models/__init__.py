"""Verify each `nn.Module` and `autograd.Function` of a project by itself, with no data and no script."""

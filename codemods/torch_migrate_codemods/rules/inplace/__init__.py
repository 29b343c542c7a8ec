"""In-place writes that autograd rejects."""

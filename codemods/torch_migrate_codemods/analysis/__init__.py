"""What each name is, what each value holds and where it goes. Rules ask through `code.Code`."""

"""The rules: a folder for each family, a file for each rule. The registry finds them."""

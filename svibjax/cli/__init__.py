"""The `svibjax` command."""

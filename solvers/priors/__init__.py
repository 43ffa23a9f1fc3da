"""Every kind of prior, behind the one interface in `prior`."""

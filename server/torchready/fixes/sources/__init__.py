"""One editor for each form in which a project says where its packages come from."""

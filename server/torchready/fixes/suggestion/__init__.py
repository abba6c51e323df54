"""The commands that install some packages on a machine, with no project. Each set is judged before it is offered."""

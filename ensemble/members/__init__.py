"""The kinds of member, and the pool in which their outputs are lined up."""

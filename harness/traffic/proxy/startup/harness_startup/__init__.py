"""What runs inside another program. Its modules import each other relatively, since the package has two names."""

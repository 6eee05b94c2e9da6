"""What recommenders really recommend. The Python interface is `recbias_cli.api`."""

__version__ = "0.3.0"

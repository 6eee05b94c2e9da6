"""What production really showed, period by period and arm by arm."""

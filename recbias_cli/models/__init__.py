"""The algorithms. A model only fits and scores; `registry` names them."""

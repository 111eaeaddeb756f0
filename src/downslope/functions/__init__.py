"""`minimize`: a user's function as an objective, with slopes by formula, by autodiff or by nudging."""

"""Ways to divide a slope by the Hessian, or by something close to it."""

"""The objective, its convex subproblems, and the problems that users build from them."""

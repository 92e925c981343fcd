"""What users build. A problem checks its input and chooses the parts of an objective, and is then frozen."""

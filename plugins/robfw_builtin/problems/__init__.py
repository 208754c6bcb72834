"""What is estimated: clustering and location, and the parts that other problems can be made of."""

"""The search for the partition with the greatest classification likelihood. Begin with `hopping`."""

"""Finding devices, standing in for absent ones, and checks that hold on any of them."""

"""What expressions evaluate to, and the operations on those values. Nothing here sees syntax."""

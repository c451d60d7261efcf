"""From Cartesian k-space to images, and the design of sub-sampled scans."""

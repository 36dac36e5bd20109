"""Series, the system interface, and the one unroll that everything else is built on."""

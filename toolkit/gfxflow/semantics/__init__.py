"""What an instruction computes, written once as data for every analysis to interpret."""

"""Does knowledge rank extraction runs as the fidelity of their stolen copies does?"""

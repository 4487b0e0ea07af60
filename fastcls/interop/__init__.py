"""Standing in for scikit-learn, and handing models to tools that expect scikit-learn's."""

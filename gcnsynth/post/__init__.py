"""What the host does to every back end's audio. No result depends on how it is cut into chunks."""

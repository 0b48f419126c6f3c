"""What a window shows and changes of live playing, with none of the drawing."""

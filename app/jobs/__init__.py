"""Long work as stored jobs, which go on from their last finished chunk."""

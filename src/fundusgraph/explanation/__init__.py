"""Looking into a trained lesion graph: which lesions and nodes its grade rests on."""

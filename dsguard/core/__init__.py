"""Tables, boxes, masks, diagnostics and errors: what every other layer shares. Nothing here reads or writes."""

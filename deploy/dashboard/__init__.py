"""A read-only web page of every well, fed by MQTT."""

"""The bundled validators. Each is also a script that speaks the JSON contract."""

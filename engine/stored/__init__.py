"""What workers keep in Kafka: frozen types for each format, and the migrations from one format to the next.

Nothing here imports the engine's or the tracks' live classes, so those are free to change. The stores convert between
the two, and know only the current formats. A module whose format has been released never changes what it reads.

To add a format of trips, riders or memory:

1. Write its types in a new module, such as `trips_3`, and a function that makes them from the format before.
2. In `migrations`, add that function to its table and raise the number. Each worker then runs it before it serves.
3. Have the store convert to and from the new types.
4. Once it is released, freeze a fixture of it in tests/engine/stored.
"""

train: images/train
val: images/val
names: [car, bus, tram, van]

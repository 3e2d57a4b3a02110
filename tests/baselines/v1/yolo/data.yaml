train: images/train
val: images/val
nc: 5
names: [car, bus, tram, van]

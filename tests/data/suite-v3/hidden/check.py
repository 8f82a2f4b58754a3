import tax

assert tax.RATE == 7
print("rate ok")

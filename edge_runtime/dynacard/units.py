"""Units that a card may declare, and the constants of a steel rod string, in SI."""

GRAVITY = 9.80665
STEEL_MODULUS = 2.1e11  # Pa: 30.5 million psi, the usual design value for sucker rods
STEEL_DENSITY = 8490.0  # kg/m³ of rod body: 7,850 for steel, and 8% more for the couplings
BUOYANT_SHARE = 0.872  # what steel still weighs under water

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
NEWTONS = {"n": 1.0, "kn": 1000.0, "lbf": 4.4482216, "klbf": 4448.2216, "kgf": GRAVITY}
NEWTONS |= {"lb": NEWTONS["lbf"], "lbs": NEWTONS["lbf"], "kg": GRAVITY}

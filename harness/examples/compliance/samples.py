"""Sample data. The reports and the building code are made up, and describe no real building or law."""

REPORTS = {
    "Mill Lane offices": (
        "Three-storey concrete frame. Office floors are designed for a live load of 2.0 kPa. Floor beams span 7,200 mm "
        "and deflect 16 mm under live load. Exterior columns have 30 mm of concrete cover."
    ),
    "Quay Street warehouse": (
        "Steel portal frame. The storage floor is designed for a live load of 7.5 kPa. Footings are 600 mm deep. "
        "The mezzanine's guard is 950 mm high."
    ),
    "Orchard Road library": (
        "Two-storey timber frame. Floor beams span 5,400 mm and deflect 12 mm under live load. Footings are 1,000 mm "
        "deep. Balcony guards are 1,100 mm high."
    ),
}

BUILDING_CODE = {
    "3.1": "Office floors shall carry a live load of at least 2.4 kPa.",
    "3.2": "Storage floors shall carry a live load of at least 6.0 kPa.",
    "4.1": "The deflection of a floor beam under live load shall not exceed its span divided by 360.",
    "5.1": "Exterior concrete shall have at least 40 mm of cover over its reinforcement.",
    "6.1": "Footings shall be at least 900 mm deep.",
    "7.1": "A guard at a balcony or mezzanine shall be at least 1,070 mm high.",
}

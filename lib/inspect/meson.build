sources += files('hazards.cpp', 'history.cpp', 'order_by_data.cpp', 'precedence.cpp', 'uses.cpp')

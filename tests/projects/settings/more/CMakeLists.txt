target_sources(settings PRIVATE plain.cpp)

file(GLOB sources CONFIGURE_DEPENDS *.c)
polytap_part(polytap_core ${sources})

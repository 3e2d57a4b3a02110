<annotation>
<size>

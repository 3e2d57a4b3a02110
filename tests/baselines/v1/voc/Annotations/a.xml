<annotation>
<filename>other.png</filename>
<size><width>64</width><height>tall</height></size>
<object><name>car</name><pose>Unspecified</pose><truncated>0</truncated><difficult>0</difficult><bndbox><xmin>0</xmin><ymin>4</ymin><xmax>20</xmax><ymax>20</ymax></bndbox></object>
<object><name> car</name><pose>Unspecified</pose><truncated>0</truncated><difficult>0</difficult><bndbox><xmin>90</xmin><ymin>4</ymin><xmax>99</xmax><ymax>20</ymax></bndbox></object>
<object><name>car</name><pose>Unspecified</pose><truncated>0</truncated><difficult>0</difficult><bndbox><xmin>5</xmin><ymin>top</ymin><xmax>20</xmax><ymax>20</ymax></bndbox></object>
</annotation>
